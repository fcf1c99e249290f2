"""Make a manifest's signatures ready: worker processes compile into a store, and the program loads from it."""
