"""`syslog:`, the kernel messages that other machines' syslog daemons forward."""
