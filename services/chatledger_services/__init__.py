"""The processes of chatledger. Each parses, calls the library, and formats."""
