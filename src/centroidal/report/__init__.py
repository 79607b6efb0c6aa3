"""A clustering explained: the findings in words, and the HTML page that shows them."""
