"""From what tools wrote to scores for the cloud's points and the study's classes."""
