"""Stand-ins for other libraries, so that a script needs only its imports changed."""
