"""One public function for each command that makes a single result."""
