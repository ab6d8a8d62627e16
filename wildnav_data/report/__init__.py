"""The report: a page that opens from disk. The modules here write its data, and page/ holds the page itself."""
