"""The forms in which providers take a conversation and stream a reply. Each is a `Wire`, and knows of no other."""
