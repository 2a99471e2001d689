"""The database as its admin sees it: the server, our tables, their migrations, and who may touch them."""
