CREATE TABLE muster.runs (
    number         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id             text COLLATE "C" NOT NULL UNIQUE,
    workspace      text NOT NULL,
    flow           text NOT NULL,
    title          text NOT NULL,
    fleet          text NOT NULL,
    status         text NOT NULL,
    created        bigint NOT NULL,
    last_entry     bigint NOT NULL DEFAULT 0,
    last_event     bigint NOT NULL DEFAULT 0,
    input_tokens   bigint NOT NULL DEFAULT 0,
    output_tokens  bigint NOT NULL DEFAULT 0,
    cost           double precision NOT NULL DEFAULT 0,
    unpriced_calls bigint NOT NULL DEFAULT 0,
    held_tokens    bigint NOT NULL DEFAULT 0,
    held_cost      double precision NOT NULL DEFAULT 0
);

CREATE TABLE muster.entries (
    run    bigint NOT NULL,
    key    text COLLATE "C" NOT NULL,
    seq    bigint NOT NULL,
    number bigint NOT NULL,
    body   text NOT NULL,
    PRIMARY KEY (run, key, seq) INCLUDE (number)
);

CREATE TABLE muster.events (
    run  bigint NOT NULL,
    seq  bigint NOT NULL,
    time bigint NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (run, seq)
);

-- One for each commit of a run under way, so that a commit whose answer was lost can be sent again.
CREATE TABLE muster.receipts (
    run     bigint NOT NULL,
    receipt bigint NOT NULL,
    PRIMARY KEY (run, receipt)
);

CREATE TABLE muster.memories (
    number     bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id         text NOT NULL UNIQUE,
    workspace  text NOT NULL,
    agent      text NOT NULL,
    text       text NOT NULL,
    importance double precision NOT NULL,
    terms      tsvector NOT NULL
);
CREATE INDEX ON muster.memories USING gin (terms);

-- A commit is this one statement, so a client that freezes can never be holding the run's row.
-- Each entry and event names its write by position, and `optional` lists the writes that may be left out.
CREATE FUNCTION muster.commit(
    run_id text, this_receipt bigint,
    entry_writes int[], keys text[], seqs bigint[], bodies text[],
    event_writes int[], times bigint[], event_bodies text[],
    optional int[], counts bigint[], dollars double precision[],
    old_statuses text[], new_status text, most_tokens bigint, most_cost double precision
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    r muster.runs;
    skipped int[] := '{}';
    new_events bigint;
BEGIN
    SELECT * INTO STRICT r FROM muster.runs WHERE id = run_id FOR UPDATE;
    INSERT INTO muster.receipts VALUES (r.number, this_receipt) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RETURN r.last_event;
    END IF;
    IF r.status <> ALL (old_statuses) AND new_status IS NOT NULL THEN
        RAISE unique_violation;
    END IF;

    IF optional <> '{}' THEN
        skipped := ARRAY(
            SELECT w FROM unnest(entry_writes, keys, seqs) AS given (w, k, s)
            WHERE w = ANY (optional) AND (SELECT true FROM muster.entries WHERE run = r.number AND key = k AND seq = s));
    END IF;
    INSERT INTO muster.entries
        SELECT r.number, k, s, r.last_entry + n, b
        FROM unnest(entry_writes, keys, seqs, bodies) WITH ORDINALITY AS given (w, k, s, b, n) WHERE w <> ALL (skipped);
    INSERT INTO muster.events
        SELECT r.number, r.last_event + row_number() OVER (ORDER BY n), t, b
        FROM unnest(event_writes, times, event_bodies) WITH ORDINALITY AS given (w, t, b, n) WHERE w <> ALL (skipped);
    GET DIAGNOSTICS new_events = ROW_COUNT;

    UPDATE muster.runs SET
        status = coalesce(new_status, status), last_entry = last_entry + cardinality(keys), last_event = last_event + new_events,
        input_tokens = input_tokens + counts[1], output_tokens = output_tokens + counts[2],
        unpriced_calls = unpriced_calls + counts[3], held_tokens = held_tokens + counts[4],
        cost = cost + dollars[1], held_cost = held_cost + dollars[2]
    WHERE number = r.number RETURNING * INTO r;
    IF r.input_tokens + r.output_tokens + r.held_tokens > most_tokens OR r.cost + r.held_cost > most_cost THEN
        RAISE unique_violation;
    END IF;
    IF new_status IN ('done', 'failed') THEN
        DELETE FROM muster.receipts WHERE run = r.number AND receipt <> this_receipt;
    END IF;
    RETURN r.last_event;
END
$$;
