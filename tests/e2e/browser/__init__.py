"""The pages of a real daemon, in headless Chromium. The tests share one of each."""
