//! The metric compiler and evaluator, through their public interface.

mod examples;
mod language;
mod limits;
mod names;
mod printing;
mod programs;
mod random;
mod runs;
mod saved;
mod saved_processors;

use truecount_core::metric::{
    CompileError, Compiler, Fact, Machine, Metric, Program, Undefined, Value,
};

/// A machine with SMT on, whose catalog knows `instructions` and which lacks `missing`.
struct TestMachine;

impl Machine for TestMachine {
    fn knows_event(&self, event: &str, _pmu: &str) -> bool {
        event == "instructions"
    }

    fn has_event(&self, event: &str, _pmu: &str) -> bool {
        event != "missing"
    }

    fn literal(&self, name: &str) -> Fact {
        match name {
            "smt_on" => Fact::Known(1.0),
            "clock" => Fact::PerSample,
            _ => Fact::Unknown,
        }
    }

    fn source_count(&self, _event: &str, _pmu: &str) -> Fact {
        Fact::Known(4.0)
    }

    fn aggr_nr(&self, _event: &str, _pmu: &str) -> Fact {
        Fact::PerSample
    }

    fn is_cpu(&self, id: &str) -> Fact {
        Fact::Known((id == "0x410fd0c0").into())
    }
}

/// A program that owns its bytes.
#[derive(Debug)]
struct Compiled(Vec<u8>);

impl Compiled {
    fn new(metrics: &[Metric<'_>], selection: &str) -> Result<Self, CompileError> {
        let compiler = Compiler::new(metrics).machine(&TestMachine);
        let mut memory = vec![0xa5; compiler.enough_memory()];
        Ok(Self(compiler.compile(selection, &mut memory)?.as_bytes().to_vec()))
    }

    fn formula(formula: &str) -> Result<Self, CompileError> {
        Self::new(&[Metric::new("m", formula)], "m")
    }

    fn program(&self) -> Program<'_> {
        Program::from_bytes(&self.0).unwrap()
    }

    fn names(&self) -> Vec<&str> {
        self.program().outputs().map(|output| output.name()).collect()
    }

    fn slots(&self) -> Vec<String> {
        self.program().slots().map(|slot| slot.to_string()).collect()
    }

    fn needs(&self, output: usize) -> Vec<String> {
        let program = self.program();
        let mut scratch = vec![0xa5; program.scratch_bytes()];
        let needs = program.needs(&program.output(output).unwrap(), &mut scratch).unwrap();
        needs.map(|slot| program.slot(slot).unwrap().to_string()).collect()
    }

    /// A slot that `counts` does not name is absent.
    fn sample(&self, counts: &[(&str, f64)]) -> Vec<Option<f64>> {
        let count = |slot: &String| counts.iter().find(|(name, _)| name == slot).map(|c| c.1);
        self.slots().iter().map(count).collect()
    }

    fn values(&self, counts: &[(&str, f64)]) -> Vec<Value> {
        let mut scratch = vec![0xa5; self.program().scratch_bytes()];
        self.program().evaluate(&self.sample(counts), &mut scratch).unwrap().iter().collect()
    }

    fn results(&self, counts: &[(&str, f64)]) -> Vec<Result<f64, Undefined>> {
        self.values(counts).into_iter().map(Value::get).collect()
    }
}

/// A metric with more fields set than `Metric::new` takes.
fn metric<'a>(name: &'a str, formula: &'a str, more: impl FnOnce(&mut Metric<'a>)) -> Metric<'a> {
    let mut metric = Metric::new(name, formula);
    more(&mut metric);
    metric
}
