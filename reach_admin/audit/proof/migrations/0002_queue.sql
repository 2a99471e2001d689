CREATE FUNCTION reach_ledger_enqueue() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO reach_unsealed (entry_id, at) SELECT id, at FROM written;
    RETURN NULL;
END $$;

CREATE TRIGGER enqueue AFTER INSERT ON reach_ledger REFERENCING NEW TABLE AS written
FOR EACH STATEMENT EXECUTE FUNCTION reach_ledger_enqueue();

INSERT INTO reach_unsealed (entry_id, at) SELECT id, at FROM reach_ledger;

-- Shrinking the queue's file would take a lock that holds up calls.
ALTER TABLE reach_unsealed SET (vacuum_truncate = false);
-- Room on the page lets a count be updated without touching the index.
ALTER TABLE reach_rollup SET (fillfactor = 85);

SELECT reach_ledger_protect('reach_leaf'), reach_ledger_protect('reach_node');

INSERT INTO reach_log (name, origin, size, edge, checkpoint)
SELECT name, name, 0, '', '' FROM (SELECT 'agent-reach/' || left(md5(gen_random_uuid()::text), 16)) AS new (name);
