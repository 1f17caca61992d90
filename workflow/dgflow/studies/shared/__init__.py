"""What every study is built from. It knows none of them."""
