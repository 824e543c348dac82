-- A search starts from the workspace's own memories. The index of terms led it through those of every workspace.
-- The path is hashed, because it may be too long for an index.
DROP INDEX muster.memories_terms_idx;
CREATE INDEX ON muster.memories (hashtextextended(workspace, 0));
