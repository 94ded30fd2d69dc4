"""The library without `async`: the same objects, run on an event loop in a private thread."""
