-- A row for each agent ever seen. `body` is an AgentNode of observer.proto.
CREATE TABLE agents (
    agent_id TEXT PRIMARY KEY,
    -- Its boot, pid and start. Empty for a subagent with no process of its own.
    process TEXT NOT NULL,
    -- Zero until it has ended.
    ended_ms INTEGER NOT NULL,
    body BLOB NOT NULL
) STRICT;
CREATE INDEX agents_by_end ON agents (ended_ms);
CREATE INDEX agents_by_process ON agents (process);

-- How far the event log has been read: for the ends of lanes, and for agents.jsonl.
CREATE TABLE agent_cursors (
    lanes_seq INTEGER NOT NULL,
    file_seq INTEGER NOT NULL
) STRICT;
INSERT INTO agent_cursors VALUES (0, 0);

CREATE INDEX agent_events ON events (seq) WHERE kind = 'agent';
