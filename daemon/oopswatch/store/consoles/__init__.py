"""What is kept for each console: its cursors, its spool and its last status."""
