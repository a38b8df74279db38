//! Checks that the program in `docs/library.md` compiles.

#[expect(unused, reason = "running the program would send a message with the user's settings")]
async fn run_example() -> Result<(), Box<dyn std::error::Error>> {
    use bridge_client::local::Launcher;
    use bridge_client::model::NewMessage;
    use bridge_client::operations::Publish;
    use bridge_client::{Client, Overrides, Settings};

    let settings = Settings::load(Overrides::default())?;
    let client = Client::new(&settings, Launcher::of("agent-bridge"))?;
    let note = NewMessage::new("context".parse()?, "The build is green".parse()?);
    let sent = client.call::<Publish>(&note).await?;
    Ok(())
}

#[test]
fn compiled_example_matches_docs() {
    let page = include_str!("../../docs/library.md");
    let (_, after_fence) = page.split_once("```rust\n").unwrap();
    let (program, _) = after_fence.split_once("```").unwrap();
    let source_lines = Vec::from_iter(include_str!("library_example.rs").lines().map(str::trim));

    assert!(source_lines.join("\n").contains(program));
}
