"""The broker side of the server: messages in, receipts and commands out."""
