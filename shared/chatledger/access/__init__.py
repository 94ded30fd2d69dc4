"""Who a caller is: keys, browser tokens, accounts and sessions, all kept in the vault."""
