-- These run inside group commits, many jobs to a transaction, in any order. To rule out deadlocks they
-- never wait for one another's keys or resources: they try a lock, and answer if it is taken.

CREATE FUNCTION reach_lock_take(job uuid, names text[]) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    wanted text;
BEGIN
    FOREACH wanted IN ARRAY names LOOP
        IF NOT pg_try_advisory_xact_lock(hashtextextended(wanted, 0)) THEN
            RETURN false;
        END IF;
        PERFORM FROM reach_lock WHERE name = wanted AND job_id <> job;
        IF FOUND THEN
            RETURN false;
        END IF;
    END LOOP;
    INSERT INTO reach_lock (name, job_id) SELECT unnest(names), job ON CONFLICT DO NOTHING;
    RETURN true;
END $$;

-- The charges that their budgets have no room for, or null. A charge without an amount never fits. All
-- budgets share one lock, which lasts until the spending is committed.
CREATE FUNCTION reach_budget_refusals(charges jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('reach_spending'));
    RETURN (
        SELECT jsonb_agg(charge) FROM jsonb_array_elements(charges) AS charge
        LEFT JOIN reach_spending AS spent ON spent.name = charge->>'name'
        WHERE NOT (charge->'waived')::boolean
            AND (coalesce(spent.amount, 0) + (charge->>'amount')::numeric <= (charge->>'limit')::numeric) IS NOT TRUE);
END $$;

CREATE FUNCTION reach_budget_spend(charges jsonb, sign integer) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('reach_spending'));
    INSERT INTO reach_spending AS spent (name, amount, started_at)
    SELECT charge->>'name', sign * coalesce(max((charge->>'amount')::numeric), 0), now()
    FROM jsonb_array_elements(charges) AS charge GROUP BY 1
    ON CONFLICT (name) DO UPDATE SET amount = spent.amount + excluded.amount;
END $$;

-- Accepts a new job, unless it repeats another or is past a budget or a cap. One that asks to run while
-- its resource is locked is queued instead.
CREATE FUNCTION reach_job_admit(given jsonb) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    job reach_job := jsonb_populate_record(NULL::reach_job, given->'job');
    earlier uuid;
    room integer;
    refused jsonb;
BEGIN
    IF job.idempotency IS NOT NULL OR job.joinable THEN
        IF NOT pg_try_advisory_xact_lock(hashtextextended(coalesce(job.idempotency, job.fingerprint), 0)) THEN
            RETURN '{"result": "contended"}';
        END IF;
        IF job.joinable THEN
            SELECT id INTO earlier FROM reach_job WHERE fingerprint = job.fingerprint AND joinable
                AND state IN ('pending_approval', 'queued') AND session_id = job.session_id LIMIT 1;
        ELSE
            SELECT id INTO earlier FROM reach_job WHERE idempotency = job.idempotency;
        END IF;
        IF earlier IS NOT NULL THEN
            RETURN json_build_object('result', 'repeat', 'id', earlier);
        END IF;
    END IF;

    IF given ? 'charges' THEN
        refused := reach_budget_refusals(given->'charges');
        IF refused IS NOT NULL THEN
            RETURN json_build_object('result', 'over_budget', 'charges', refused);
        END IF;
    END IF;

    IF job.state = 'running' AND cardinality(job.locks) > 0 AND NOT reach_lock_take(job.id, job.locks) THEN
        job.state := 'queued';
        job.waiting_for := 'another write to the same resource';
    END IF;
    IF job.state = 'running' THEN
        job.lease_until := now() + make_interval(secs => (given->>'lease_seconds')::float8);
        IF given ? 'intent' THEN
            job.sent_at := CASE WHEN job.effect = 'write' THEN now() END;
            job.attempts := 1;
            job.charges := given->'charges';
            IF job.charges IS NOT NULL THEN
                PERFORM reach_budget_spend(job.charges, 1);
            END IF;
        END IF;
    ELSE
        IF given->'caps' ? job.state THEN
            SELECT (given->'caps'->>job.state)::integer - count(*) INTO room FROM reach_job
            WHERE agent = job.agent AND state = job.state AND state IN ('pending_approval', 'queued');
        END IF;
        IF room <= 0 THEN
            RETURN json_build_object('result', 'full', 'state', job.state);
        END IF;
        job.lease := NULL;
        job.run_at := now();
    END IF;

    job.created_at := now();
    job.updated_at := now();
    INSERT INTO reach_job SELECT job.*;
    IF job.state = 'pending_approval' THEN
        INSERT INTO reach_notice (job_id, event) VALUES (job.id, job.state);
    END IF;
    RETURN json_build_object('result', job.state, 'room', room);
END $$;

-- Moves a job on for the process that holds its lease. Recording intent needs the lease to be unexpired.
CREATE FUNCTION reach_job_advance(given jsonb) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
    job reach_job;
    refused jsonb;
BEGIN
    SELECT * INTO job FROM reach_job WHERE id = (given->>'id')::uuid FOR UPDATE;
    IF (job.lease = given->>'lease' AND given->'from' ? job.state
        AND (NOT given ? 'intent' OR job.lease_until > now())) IS NOT TRUE THEN
        RETURN '{"result": "lost"}';
    END IF;
    IF given ? 'intent' THEN
        IF given ? 'charges' AND job.charges IS NULL THEN
            refused := reach_budget_refusals(given->'charges');
            IF refused IS NOT NULL THEN
                RETURN json_build_object('result', 'over_budget', 'charges', refused);
            END IF;
            job.charges := given->'charges';
            PERFORM reach_budget_spend(job.charges, 1);
        END IF;
        job.sent_at := CASE WHEN job.effect = 'write' THEN now() END;
        job.attempts := job.attempts + 1;
    END IF;
    job := jsonb_populate_record(job, given->'set');
    UPDATE reach_job SET
        (state, updated_at, run_at, sealed_review, sealed_reply, digest, round, requirements, deciders, approved,
            expires_at, remind_at, waiting_for, attempts, sent_at, sent_to, recoverable, charges, locks)
        = (job.state, now(), now() + make_interval(secs => coalesce((given->>'delay')::float8, 0)),
            job.sealed_review, job.sealed_reply, job.digest, job.round, job.requirements, job.deciders, job.approved,
            job.expires_at, job.remind_at, job.waiting_for, job.attempts, job.sent_at, job.sent_to, job.recoverable,
            job.charges, job.locks)
    WHERE id = job.id;
    RETURN json_build_object('result', job.state);
END $$;

-- Leases due jobs, oldest first, up to the room given for each connector. A job whose resource is locked
-- is set aside, so that it holds up no other, and is woken when the lock is released. Both are returned.
CREATE FUNCTION reach_job_take(given jsonb) RETURNS SETOF reach_job LANGUAGE plpgsql AS $$
DECLARE
    backlog text := '';
    due record;
    busy text;
    paused text[] := ARRAY(SELECT jsonb_array_elements_text(given->'paused_agents'));
BEGIN
    LOOP
        SELECT min(connector) INTO backlog FROM reach_job WHERE state = 'queued' AND connector > backlog;
        EXIT WHEN backlog IS NULL;
        FOR due IN
            SELECT id, locks FROM reach_job
            WHERE state = 'queued' AND connector = backlog AND run_at <= now() AND expires_at > now()
                AND agent <> ALL (paused) AND (effect = 'read' OR NOT (given->'writes_paused')::boolean)
            ORDER BY run_at LIMIT coalesce(given->'rooms'->backlog, given->'room')::integer
            FOR UPDATE SKIP LOCKED
        LOOP
            IF cardinality(due.locks) = 0 OR reach_lock_take(due.id, due.locks) THEN
                RETURN QUERY UPDATE reach_job SET state = 'running', updated_at = now(), lease = given->>'lease',
                    lease_until = now() + make_interval(secs => (given->>'lease_seconds')::float8)
                WHERE id = due.id RETURNING *;
            ELSE
                -- Holding the lock's row makes its release wait until this job can be seen waiting for it.
                SELECT name INTO busy FROM reach_lock WHERE name = ANY (due.locks) AND job_id <> due.id
                LIMIT 1 FOR KEY SHARE SKIP LOCKED;
                RETURN QUERY UPDATE reach_job SET blocked_on = busy,
                    run_at = now() + make_interval(
                        secs => CASE WHEN busy IS NULL THEN 0.01 ELSE (given->>'aside_seconds')::float8 END)
                WHERE id = due.id RETURNING *;
            END IF;
        END LOOP;
    END LOOP;
END $$;

-- What follows from a change of state, whoever makes it.
CREATE FUNCTION reach_job_moved() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    released text;
BEGIN
    NEW.blocked_on := NULL;
    IF NEW.state <> 'pending_approval' THEN
        NEW.remind_at := NULL;
    END IF;
    -- A write in doubt keeps its locks while it waits, so that no other write muddles its reconciliation.
    IF NEW.state <> 'running' AND NOT (NEW.state = 'queued' AND NEW.sent_at IS NOT NULL) THEN
        FOR released IN DELETE FROM reach_lock WHERE name = ANY (OLD.locks) AND job_id = NEW.id RETURNING name LOOP
            UPDATE reach_job SET run_at = created_at, blocked_on = NULL WHERE id = (
                SELECT id FROM reach_job WHERE blocked_on = released AND id <> NEW.id
                ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED);
        END LOOP;
    END IF;
    IF NEW.charges IS NOT NULL AND NEW.state NOT IN ('running', 'queued', 'succeeded', 'unknown') THEN
        PERFORM reach_budget_spend(NEW.charges, -1);
        NEW.charges := NULL;
    END IF;
    IF NEW.state IN ('pending_approval', 'unknown', 'dead')
        OR (NEW.callback AND NEW.state NOT IN ('queued', 'running') AND (OLD.state <> 'running' OR OLD.waiting_for IS NOT NULL)) THEN
        INSERT INTO reach_notice (job_id, event) VALUES (NEW.id, NEW.state);
    END IF;
    RETURN NEW;
END $$;

CREATE TRIGGER moved BEFORE UPDATE OF state ON reach_job
FOR EACH ROW WHEN (OLD.state <> NEW.state) EXECUTE FUNCTION reach_job_moved();
