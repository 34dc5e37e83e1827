"""Which of a source's rows belongs to each point of the cloud."""
