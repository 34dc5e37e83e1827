"""From what a tool wrote to a pool: same points, same classes."""
