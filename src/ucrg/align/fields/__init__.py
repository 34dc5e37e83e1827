"""Which of a source's fields hold its prediction."""
