"""Making n-gram counts, from word ids or from lists of counted n-grams, and loading and saving them."""
