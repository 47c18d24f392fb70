"""Programs that run inside a sandbox. They import nothing of the rest of rocwheel."""
