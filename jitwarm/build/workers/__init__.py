"""The processes that compile for a warm-up, and the messages that they exchange with it."""
