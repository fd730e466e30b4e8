"""Starting the web server, and opening its pages."""
