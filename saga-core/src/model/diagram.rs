//! Graphs as Mermaid and DOT.
