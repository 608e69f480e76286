"""`journal:`, the kernel's entries in systemd's journal, read with journalctl."""
