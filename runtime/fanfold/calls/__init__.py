"""What each kind of call does. A handler knows its run only through `port.Serving`."""
