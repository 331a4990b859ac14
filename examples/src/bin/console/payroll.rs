//! A saga with a branch for each employee.

use saga_core::prelude::*;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, SagaState)]
pub struct Payroll {
    pub employees: u32,
    /// The employee whose bank cannot say whether the money arrived.
    pub unlucky: Option<u32>,
}

#[derive(Serialize, Deserialize, SagaState)]
pub struct Salary {
    employee: u32,
    unlucky: bool,
}

#[saga(name = "run-payroll", version = 1)]
#[derive(Default)]
pub struct RunPayroll {
    #[start]
    list_employees: ListEmployees,
    pay_salary: PaySalary,
    close_books: CloseBooks,
}

#[saga_executor(query, state = Payroll, fork_each(PaySalary), join = CloseBooks)]
#[derive(Default)]
struct ListEmployees;

impl Query for ListEmployees {
    async fn process(&self, payroll: &mut Payroll, step: Step<Self>) -> StepResult<Self> {
        let salary = |employee| Salary { employee, unlucky: payroll.unlucky == Some(employee) };
        Ok(step.fork_each((1..=payroll.employees).map(salary).collect(), "LISTED_EMPLOYEES"))
    }
}

#[saga_executor(pivot, state = Payroll)]
#[derive(Default)]
struct CloseBooks;

impl Pivot for CloseBooks {
    async fn process(&self, _: &mut Payroll, step: Step<Self>) -> StepResult<Self> {
        Ok(step.complete("CLOSED_BOOKS"))
    }
}

#[saga(name = "pay-salary", version = 1)]
#[derive(Default)]
struct PaySalary {
    #[start]
    transfer: Transfer,
}

#[saga_executor(command, state = Salary, service = "bank", in_doubt = manual)]
#[derive(Default)]
struct Transfer;

impl Command for Transfer {
    async fn process(&self, salary: &mut Salary, step: Step<Self>) -> StepResult<Self> {
        if salary.unlucky && step.attempt() == 1 {
            return Err(StepError::manual("the bank reports the transfer as under review"));
        }
        Ok(step.complete("TRANSFERRED"))
    }

    async fn revert(&self, _: &Salary, step: Revert<Self>) -> RevertResult<Self> {
        Ok(step.done("RECALLED"))
    }
}
