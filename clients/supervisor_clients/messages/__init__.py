"""Messages to a phone, a chat or a mailbox, through Apprise."""
