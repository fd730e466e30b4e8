"""For `init`: working out a project's set-up and check, and writing them down."""
