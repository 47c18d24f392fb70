"""What `rocwheel doctor` checks: this machine as a runner, or as the place to run one wheel."""
