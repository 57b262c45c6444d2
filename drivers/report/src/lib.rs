//! Terminal tables, HTML, CSV and JUnit.
