//! The calls of a game's backend or an operator, on a [`Handle`].

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use lanternfish_core::backend::{
    Answer, Ban, BanTarget, Call, CallError, NewRoom, Outcome, Page, Query, RoomCommand,
};
use lanternfish_core::neon::SessionStatus;
use lanternfish_core::rooms::RoomStatus;
use lanternfish_core::rooms::wire::ErrorCode;

use super::Handle;

/// Between two slices of a list. It is about as long as one of them takes.
const PAUSE: Duration = Duration::from_micros(50);

/// Returns what is in the answer that the call must have.
macro_rules! answer {
    ($outcome:expr, $pattern:pat => $value:expr) => {
        match $outcome? {
            $pattern => Ok($value),
            _ => Err(unavailable("another node gave the wrong kind of answer")),
        }
    };
}

/// These work on any node of a cluster, and on any executor. A change is answered once it is stored.
/// One that is cancelled after its first poll is still made.
impl Handle {
    /// Creates an empty room.
    pub async fn create_room(&self, room: NewRoom) -> Result<RoomStatus, CallError> {
        answer!(self.call(Call::CreateRoom(room)).await, Answer::Room(room) => *room)
    }

    /// One room, with its players.
    pub async fn room(&self, game: &str, code: &str) -> Result<RoomStatus, CallError> {
        answer!(self.call_room(game, code, None).await, Answer::Room(room) => *room)
    }

    /// Acts on a room with all the powers of its host. Returns the room, unless it has closed.
    pub async fn command_room(
        &self,
        game: &str,
        code: &str,
        command: RoomCommand,
    ) -> Result<Option<RoomStatus>, CallError> {
        Ok(match self.call_room(game, code, Some(command)).await? {
            Answer::Room(room) => Some(*room),
            _ => None,
        })
    }

    /// One page of games, which is full unless it is the last. Traffic goes on during the search,
    /// which holds the calling thread for about 0.2 ms at each poll.
    pub async fn list(&self, mut query: Query) -> Result<Page, CallError> {
        let (size, mut page) = (query.page_size(), Page::default());
        loop {
            let outcome = self.call(Call::List(query.clone())).await;
            let mut slice = answer!(outcome, Answer::Page(slice) => slice)?;
            page.rooms.append(&mut slice.rooms);
            page.sessions.append(&mut slice.sessions);
            page.next = slice.next;
            if page.next.is_none() || page.count() >= size {
                return Ok(page);
            }
            (query.cursor, query.limit) = (page.next, Some(size - page.count()));
            give_way().await;
        }
    }

    /// One session that a Neon host registered.
    pub async fn session(&self, id: i32) -> Result<SessionStatus, CallError> {
        answer!(self.call(Call::Session(id)).await, Answer::Session(session) => session)
    }

    /// Ends a session that a Neon host registered.
    pub async fn end_session(&self, id: i32) -> Result<(), CallError> {
        self.call(Call::EndSession(id)).await.map(drop)
    }

    /// The bans that are in force on the whole server.
    pub async fn bans(&self) -> Result<Vec<Ban>, CallError> {
        answer!(self.call(Call::Bans).await, Answer::Bans(bans) => bans)
    }

    /// Removes a user or an address from every game, and keeps it out.
    pub async fn ban(&self, ban: Ban) -> Result<(), CallError> {
        self.call(Call::Ban(ban)).await.map(drop)
    }

    /// Lifts a ban on the whole server, if there is one.
    pub async fn unban(&self, target: BanTarget) -> Result<(), CallError> {
        self.call(Call::Unban(target)).await.map(drop)
    }

    async fn call_room(&self, game: &str, code: &str, command: Option<RoomCommand>) -> Outcome {
        let (game, code) = (game.into(), code.into());
        self.call(Call::Room {
            game,
            code,
            command,
        })
        .await
    }

    async fn call(&self, call: Call) -> Outcome {
        let outcome = self.shared.hub.call(call).into_recv_async().await;
        outcome.unwrap_or_else(|_| Err(unavailable("the server has stopped")))
    }
}

fn unavailable(reason: &str) -> CallError {
    CallError {
        code: ErrorCode::ServiceUnavailable,
        reason: reason.into(),
        field: None,
    }
}

/// Lets the workers have the lock and this processor, and other tasks this thread. It must sleep: a
/// worker that finds the lock taken yields too, and then loses to a thread that only yields.
async fn give_way() {
    std::thread::sleep(PAUSE);
    let mut has_yielded = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut has_yielded, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}
