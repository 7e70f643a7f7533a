"""What a cached function's key covers: the code that it reaches, and the rules for the values on the way."""
