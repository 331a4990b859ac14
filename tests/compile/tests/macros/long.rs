//! A saga of 200 steps whose edges all point up the struct, the hard way for the graph check.

use saga_compile_tests::Order;
use saga_core::prelude::*;

use crate::run;

macro_rules! step {
    ($step:ident $next:ident) => {
        #[saga_executor(query, state = Order, next($next))]
        struct $step;

        impl Query for $step {
            async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
                Ok(step.next::<$next>(stringify!($step)))
            }
        }
    };
}

/// Two steps at a time, to stay inside the default recursion limit.
macro_rules! steps {
    ($last:ident) => { step!(First $last); };
    ($a:ident $b:ident $c:ident $($rest:ident)*) => {
        step!($b $a);
        step!($c $b);
        steps!($c $($rest)*);
    };
}

macro_rules! long {
    ($($step:ident)*) => {
        steps!($($step)*);

        #[saga(name = "long", version = 1)]
        struct Long($($step,)* #[start] First);

        const LONG: Long = Long($($step,)* First);
    };
}

#[saga_executor(query, state = Order)]
struct S0;

impl Query for S0 {
    async fn process(&self, _: &mut Order, step: Step<Self>) -> StepResult<Self> {
        Ok(step.complete("S0"))
    }
}

long! {
    S0 S1 S2 S3 S4 S5 S6 S7 S8 S9 S10 S11 S12 S13 S14 S15 S16 S17
    S18 S19 S20 S21 S22 S23 S24 S25 S26 S27 S28 S29 S30 S31 S32 S33 S34 S35
    S36 S37 S38 S39 S40 S41 S42 S43 S44 S45 S46 S47 S48 S49 S50 S51 S52 S53
    S54 S55 S56 S57 S58 S59 S60 S61 S62 S63 S64 S65 S66 S67 S68 S69 S70 S71
    S72 S73 S74 S75 S76 S77 S78 S79 S80 S81 S82 S83 S84 S85 S86 S87 S88 S89
    S90 S91 S92 S93 S94 S95 S96 S97 S98 S99 S100 S101 S102 S103 S104 S105 S106 S107
    S108 S109 S110 S111 S112 S113 S114 S115 S116 S117 S118 S119 S120 S121 S122 S123 S124 S125
    S126 S127 S128 S129 S130 S131 S132 S133 S134 S135 S136 S137 S138 S139 S140 S141 S142 S143
    S144 S145 S146 S147 S148 S149 S150 S151 S152 S153 S154 S155 S156 S157 S158 S159 S160 S161
    S162 S163 S164 S165 S166 S167 S168 S169 S170 S171 S172 S173 S174 S175 S176 S177 S178 S179
    S180 S181 S182 S183 S184 S185 S186 S187 S188 S189 S190 S191 S192 S193 S194 S195 S196 S197
    S198
}

#[tokio::test(start_paused = true)]
async fn a_saga_of_200_steps_compiles_and_runs_them_in_order() {
    let events = run(LONG, Order::default()).await.events();
    let expected: Vec<_> = (0..199).rev().map(|step| format!("S{step}")).collect();
    assert_eq!((events[0].as_str(), &events[1..]), ("First", &expected[..]));
}
