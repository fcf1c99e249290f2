"""One request on its way through the store: look up, admit, and then load, or compile and save."""
