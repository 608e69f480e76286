"""Real parts for end-to-end tests: Debian's kernel, our module, an initramfs and QEMU."""
