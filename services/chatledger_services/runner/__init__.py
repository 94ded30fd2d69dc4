"""What `chatledger up` runs: every service, on one machine."""
