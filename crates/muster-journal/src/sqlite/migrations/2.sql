-- One for each agent of each workspace that has memories. Every term is indexed behind its scope's number, as
-- `7xcache`, so that a search reads nothing of other scopes. A column for the scope would not do: bm25 counts all
-- the rows that have a term.
CREATE TABLE memory_scopes (
    number    INTEGER PRIMARY KEY,
    workspace TEXT NOT NULL,
    agent     TEXT NOT NULL,
    UNIQUE (workspace, agent)
) STRICT;

INSERT INTO memory_scopes (workspace, agent) SELECT DISTINCT workspace, agent FROM memories;

UPDATE memory_terms SET terms = (
    SELECT scope.number || 'x' || replace(memory_terms.terms, ' ', ' ' || scope.number || 'x')
    FROM memories JOIN memory_scopes AS scope USING (workspace, agent)
    WHERE memories.number = memory_terms.rowid
);
INSERT INTO memory_terms (memory_terms) VALUES ('optimize');
