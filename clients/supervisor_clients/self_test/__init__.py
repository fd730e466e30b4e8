"""`doctor --self-test`: evidence that the guarantees hold on this machine."""
