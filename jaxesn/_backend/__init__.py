"""All that depends on the device or the host: callbacks, threads, ctypes, padding and memory."""
