"""Where jobs run: in this process, or on Ray. Only this package imports Ray, and only when it is needed."""
