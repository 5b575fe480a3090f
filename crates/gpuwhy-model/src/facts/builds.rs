//! What a build wrote, and where its tools and dependencies lie.

questions!(BuildFacts in builds {});
