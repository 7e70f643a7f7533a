ALTER TABLE calls ADD COLUMN conditions TEXT NOT NULL DEFAULT '';

CREATE INDEX unconditioned ON calls (name) WHERE reusable AND kind = 'function' AND conditions = '';
