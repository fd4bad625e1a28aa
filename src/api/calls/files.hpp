// Opening files, and their sizes, views, hints and pointers.
#pragma once

#include "api/body.hpp"
#include "api/objects/file.hpp"

namespace weft::api::calls {

void file_open(State&, CommObject&, std::string_view name, int amode, const Info&, Out<FileObject>);
void file_close(State&, InOut<FileObject>);
void file_delete(State&, std::string_view name, const Info&);
void file_set_size(State&, FileObject&, Size size);
void file_preallocate(State&, FileObject&, Size size);
void file_get_size(State&, FileObject&, const OutSize& size);
void file_get_group(State&, FileObject&, Out<GroupObject>);
void file_get_amode(State&, FileObject&, int& amode);
void file_set_info(State&, FileObject&, const Info&);
void file_get_info(State&, FileObject&, Out<InfoObject>);
void file_set_view(State&, FileObject&, Size displacement, const Datatype& etype, const Datatype& filetype,
                   std::string_view datarep, const Info&);
void file_get_view(State&, FileObject&, const OutSize& displacement, OutType etype, OutType filetype,
                   OutString datarep);
void file_set_atomicity(State&, FileObject&, bool is_atomic);
void file_get_atomicity(State&, FileObject&, int& is_atomic);
void file_sync(State&, FileObject&);

void file_seek(State&, FileObject&, Size offset, int whence);
void file_get_position(State&, FileObject&, const OutSize& offset);
void file_get_byte_offset(State&, FileObject&, Size offset, const OutSize& bytes);
void file_seek_shared(State&, FileObject&, Size offset, int whence);
void file_get_position_shared(State&, FileObject&, const OutSize& offset);

}  // namespace weft::api::calls
