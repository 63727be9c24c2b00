"""`smalti studio`: a local page on a resident library of tiles."""
