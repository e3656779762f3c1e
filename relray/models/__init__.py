"""The networks, and how they are saved and loaded. Nothing here knows of Ray."""
