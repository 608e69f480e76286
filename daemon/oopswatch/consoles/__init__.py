"""What is kept about each console outside the database: its status and its latest output."""
