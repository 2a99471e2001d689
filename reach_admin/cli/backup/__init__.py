"""A backup is a zip file of every table's rows, the migrations that they fit, and the secret keys.

It is not a pg_dump, so that one from the embedded Postgres 18 restores into an external Postgres 15.
"""
