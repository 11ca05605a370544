"""What a graph is: its nodes, what they run, how they are wired, and where they are placed."""
